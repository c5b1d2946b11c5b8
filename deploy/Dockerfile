# From the repository's root:
#   docker build -f deploy/Dockerfile -t streamthresh:cpu .
#   docker build -f deploy/Dockerfile -t streamthresh:cuda --build-arg EXTRAS=cuda .
# JAX's CUDA wheels bring their own libraries, so one base serves both. The host supplies the driver.
FROM python:3.11-slim AS build
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml README.md ./
COPY streamthresh streamthresh
RUN python -m venv /opt/streamthresh \
    && /opt/streamthresh/bin/pip install --no-cache-dir ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home --home-dir /tmp streamthresh
COPY --from=build /opt/streamthresh /opt/streamthresh
ENV PATH=/opt/streamthresh/bin:$PATH
USER 10001
EXPOSE 9464
ENTRYPOINT ["streamthresh"]
CMD ["--help"]
