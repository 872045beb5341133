FROM debian:12-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ruby-full curl \

 && rm -rf /var/lib/apt/lists/*
WORKDIR /rails
COPY . .
ENV SECRET_KEY_BASE_DUMMY=1
USER rails
HEALTHCHECK CMD ["curl", "-f", "http://localhost:3000/up"]
CMD ["bin/rails", "server"]
