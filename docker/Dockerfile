# Any base with a shell, CA certificates, and Python 3.11 or later with venv.
# The default's Python is built with PGO and LTO. Choose another only if its Python is too.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
# pip stays outside the environment that is shipped.
RUN python3 -m venv /opt/pip && python3 -m venv --without-pip /opt/sidecar
COPY README.md constraints.txt pyproject.toml /src/
COPY sidecar /src/sidecar
# A private index and its CA come as optional secrets, which no layer keeps.
RUN --mount=type=secret,id=pip,target=/etc/pip.conf --mount=type=secret,id=ca,target=/run/secrets/ca \
    /opt/pip/bin/pip --python /opt/sidecar/bin/python install --quiet --disable-pip-version-check \
        --no-cache-dir --no-compile --constraint /src/constraints.txt '/src[traces]'
# A read-only root cannot cache bytecode, so each start would compile it again.
RUN /opt/sidecar/bin/python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/sidecar/lib

FROM ${BASE}
# Likewise for the standard library, which slim images ship without bytecode.
RUN python3 -m compileall -q -j 0 -x '/(tests?|idlelib|lib2to3|tkinter|turtledemo|site-packages)/' \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/sidecar /opt/sidecar
ENV PATH=/opt/sidecar/bin:/usr/local/bin:/usr/bin:/bin \
    SIDECAR_OPS_LISTEN=0.0.0.0:7401
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 7401
# Liveness only: a restart does not mend a backend.
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s CMD ["sidecar", "health", "--live"]
ENTRYPOINT ["sidecar"]
CMD ["serve"]
