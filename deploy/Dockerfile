# From the repository's root: docker build -f deploy/Dockerfile -t rayprism .
FROM rust:1.96-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package rayprism

# It has the C library and the certificates that OCI pulls need, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/rayprism /usr/local/bin/rayprism
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/rayprism"]
