# docker build -t tuwen .                       for a CPU
# docker build -t tuwen:cuda --target cuda .    for an NVIDIA GPU; the wheels bring CUDA

FROM python:3.14 AS build
RUN python -m venv /opt/tuwen
ENV PATH=/opt/tuwen/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY constraints.txt pyproject.toml ./
COPY scripts scripts
RUN scripts/install-gensim python
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*p['dependencies'], *p['optional-dependencies']['milvus'], sep='\n')" > requirements.txt

FROM build AS build-cuda
RUN pip install -c constraints.txt -r requirements.txt
COPY . .
RUN pip install --no-deps .

FROM build AS build-cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-deps -c constraints.txt --index-url "$TORCH_INDEX" torch torchvision
RUN sed -i '/^faiss-/d' requirements.txt \
    && pip install -c constraints.txt -r requirements.txt "$(grep ^faiss- constraints.txt | sed s/gpu/cpu/)"
COPY . .
RUN pip install --no-deps .

FROM python:3.14-slim AS runtime
RUN useradd --create-home --uid 1000 tuwen && install -d -o tuwen -m 700 /data /cache
USER 1000
WORKDIR /home/tuwen
ENV PATH=/opt/tuwen/bin:$PATH TUWEN_LOG_FORMAT=json \
    TUWEN_DATA_DIR=/data TUWEN_CACHE_DIR=/cache/tuwen HF_HOME=/cache/huggingface
VOLUME /data /cache
EXPOSE 8000
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=5); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["tuwen"]
CMD ["serve", "--host", "0.0.0.0"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/tuwen /opt/tuwen
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=build-cpu /opt/tuwen /opt/tuwen
