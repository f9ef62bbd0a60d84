# From the top of the repository: docker build -f deploy/Dockerfile -t weir .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY guard guard
COPY internal internal
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/weir ./cmd/weir && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/weir /usr/bin/weir
COPY --from=build --chown=65532:65532 /out/empty /var/lib/weir
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
# Commands find weir.yaml and weir-data here, so `docker exec CONTAINER weir status` needs no flags.
WORKDIR /var/lib/weir
VOLUME /var/lib/weir
EXPOSE 8080 8081 8082 8090 6060
ENTRYPOINT ["weir"]
CMD ["serve", "--listen-host", "0.0.0.0"]
