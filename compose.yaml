# Label Studio on PostgreSQL, with the assistant beside it. See docs/deploying.md.
# Containers call each other by service name. Browsers use PUBLIC_HOST.

services:
  database:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 5s
      retries: 20

  label-studio:
    image: heartexlabs/label-studio:1.23.2
    restart: unless-stopped
    depends_on:
      database: { condition: service_healthy }
    ports:
      - ${LISTEN:-127.0.0.1}:8080:8080
    environment:
      DJANGO_DB: default
      POSTGRE_HOST: database
      POSTGRE_PASSWORD: ${PASSWORD:?set it in .env}
      LABEL_STUDIO_USERNAME: admin@localhost
      LABEL_STUDIO_PASSWORD: ${PASSWORD:?set it in .env}
      LABEL_STUDIO_USER_TOKEN: ${TOKEN:?set it in .env}
      LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN: "true"
      LABEL_STUDIO_DISABLE_SIGNUP_WITHOUT_LINK: "true"
      LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED: "true"
      LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT: /files
      # The assistant has a private address, which both guards refuse.
      LABEL_STUDIO_ML_BLOCK_LOCAL_IP: "false"
      LABEL_STUDIO_SSRF_PROTECTION_ENABLED: "false"
      LABEL_STUDIO_COLLECT_ANALYTICS: "false"
      LABEL_STUDIO_LATEST_VERSION_CHECK: "false"
      LABEL_STUDIO_FEATURE_FLAGS_OFFLINE: "true"
      LABEL_STUDIO_SENTRY_DSN: ""
      LABEL_STUDIO_FRONTEND_SENTRY_DSN: ""
    volumes:
      - label-studio:/label-studio/data
      - ${IMAGES:?set it in .env}:/files/images:ro
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health/')"]
      start_period: 5m

  ubt:
    build: .
    # Until the project exists, it says so and is started again.
    restart: unless-stopped
    init: true
    stop_grace_period: 1m
    depends_on:
      label-studio: { condition: service_healthy }
    ports:
      - ${LISTEN:-127.0.0.1}:9090:9090
    networks:
      default:
        aliases: [ubt.internal] # Label Studio takes no webhook to a name without a dot
    command:
      - connect
      - http://label-studio:8080
      - --project=${PROJECT:-1}
      - --host=0.0.0.0
      - --backend-url=http://ubt.internal:9090
    environment:
      LABEL_STUDIO_API_KEY: ${TOKEN:?set it in .env}
      UBT_PUBLIC_STUDIO_URL: http://${PUBLIC_HOST:-localhost}:8080
      UBT_PUBLIC_PAGE_URL: http://${PUBLIC_HOST:-localhost}:9090
    volumes:
      - workspace:/data
      - cache:/cache

volumes:
  database:
  label-studio:
  workspace:
  cache:
