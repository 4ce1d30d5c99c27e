# An image that serves NFS; see docs/containers.md.
#
#     podman build -t rnfsd .

ARG BASE=docker.io/library/debian:trixie-slim

FROM $BASE AS build
ARG DEB_BUILD_OPTIONS=noautodbgsym
WORKDIR /src/rnfsd
COPY debian/control debian/
RUN apt-get update && apt-get build-dep -y --no-install-recommends .
COPY . .
RUN dpkg-buildpackage -b -uc

FROM $BASE
RUN --mount=from=build,source=/src,target=/src \
	apt-get update && apt-get install -y --no-install-recommends /src/rnfsd_*.deb && \
	apt-get clean && rm -rf /var/lib/apt/lists/*
# It holds the key that signs file handles. If it is lost, every client must mount again.
VOLUME /var/lib/rnfsd
EXPOSE 2049 20048
ENTRYPOINT ["rnfsd"]
