FROM python:3.11-slim

WORKDIR /src
COPY . .
RUN pip install --no-cache-dir -c constraints.txt . \
    && useradd --create-home tuwen \
    && install -d -o tuwen -m 700 /data /cache

USER tuwen
WORKDIR /home/tuwen
ENV TUWEN_DATA_DIR=/data TUWEN_CACHE_DIR=/cache/tuwen HF_HOME=/cache/huggingface
VOLUME /data /cache
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["tuwen"]
CMD ["serve", "--host", "0.0.0.0"]
