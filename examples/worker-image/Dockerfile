# A worker with git, Node and OpenCode. Add the tools that your checks need.
# Build it in the root of this repository, at the coordinator's version:
#
#     docker build --file examples/worker-image/Dockerfile --tag cyclopsctl-worker .

FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM node:26-trixie
RUN npm install --global opencode-ai@1.19.6 && npm cache clean --force
COPY --from=build /installed/bin/cyclopsctl /usr/local/bin/
# The `node` user. The launcher supplies the command.
USER 1000:1000
WORKDIR /home/node
