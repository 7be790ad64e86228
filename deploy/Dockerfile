# From the repository's root: docker build -f deploy/Dockerfile -t kiln .
FROM condaforge/miniforge3 AS build
RUN apt-get update && apt-get install --yes --no-install-recommends make
COPY . /src
RUN make -C /src install PREFIX=/opt/kiln

# Kiln needs only glibc. NVIDIA's container runtime brings the driver's libraries, if there is a GPU.
FROM debian:stable-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* && install -d -o 9490 -g 9490 /data
COPY --from=build /opt/kiln /usr/local
COPY deploy/alerts.yml /usr/local/share/kiln/alerts.yml
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 9490:9490
VOLUME /data
EXPOSE 9490
ENTRYPOINT ["kiln"]
CMD ["serve", "--data", "/data", "--listen", "0.0.0.0:9490"]
