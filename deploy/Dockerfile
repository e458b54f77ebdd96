# From the repository's root: docker build -f deploy/Dockerfile -t rayprism .
# `make image` sets this to `prebuilt`, and then needs no registry.
ARG FILES=source

FROM docker.io/library/rust:1.96-bookworm AS source
RUN rustup target add wasm32-unknown-unknown
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package rayprism && scripts/image-files /image

# The context is a folder that scripts/image-files has filled.
FROM scratch AS prebuilt
COPY . /image

FROM ${FILES} AS files

FROM scratch
COPY --from=files /image /
ENV PATH=/usr/local/bin RAYPRISM_CACHE=/tmp/cache
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/rayprism"]
