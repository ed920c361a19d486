# From the repository's root: docker build --file deploy/Dockerfile --tag restante .

FROM rust:1.95-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /source
COPY . .
RUN RESTANTE_REQUIRE_ISLANDS=1 cargo build --locked --release --features kafka

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 restante && install -d -o restante -m 700 /var/lib/restante /etc/restante
COPY --from=build /source/target/release/restante /usr/local/bin/
USER restante
# A restante.toml mounted here is read by every command.
WORKDIR /etc/restante
ENV XDG_DATA_HOME=/var/lib RESTANTE_LOG_FORMAT=json
VOLUME /var/lib/restante
EXPOSE 7380
ENTRYPOINT ["restante"]
# Needs DATABASE_URL, and either `server.tls` or --allow-plain-http.
CMD ["serve", "--listen", "0.0.0.0:7380"]
