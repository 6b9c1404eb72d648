FROM python:3.11-slim-bookworm

# maskgov takes the oldest pg_dump that can read a source, since its output suits the most targets.
ARG POSTGRESQL_VERSIONS="15 16 17 18"
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates postgresql-common \
    && /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y \
    && apt-get install --yes --no-install-recommends $(printf 'postgresql-client-%s ' $POSTGRESQL_VERSIONS) \
    && rm -rf /var/lib/apt/lists/*

COPY requirements.txt requirements-extras.txt /src/
RUN pip install --no-cache-dir --requirement /src/requirements.txt --requirement /src/requirements-extras.txt
COPY . /src
# Such as "[ner]".
ARG EXTRAS=""
RUN pip install --no-cache-dir "/src$EXTRAS" \
    && rm -rf /src \
    && useradd --uid 10001 --create-home maskgov \
    && install --directory --owner maskgov --group maskgov --mode 700 /var/lib/maskgov /srv/files

USER 10001
WORKDIR /home/maskgov
ENV MASKGOV_HOME=/var/lib/maskgov
VOLUME /var/lib/maskgov
EXPOSE 8000
ENTRYPOINT ["maskgov"]
CMD ["serve", "--host", "0.0.0.0"]
