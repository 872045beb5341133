FROM --platform=$BUILDPLATFORM golang:1.23-alpine as Builder
WORKDIR /src
COPY ["go.mod","go.sum","./"]
RUN --mount=type=cache,target=/go/pkg/mod go mod download
COPY . .
RUN CGO_ENABLED=0 go build -ldflags="-X main.limit=$((1<<20))" -o /server ./cmd/server

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=builder /server /server
EXPOSE 8080
healthcheck CMD ["/server", "--health"]
ENTRYPOINT ["/server"]
