services:
  tuwen:
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # Each is passed on only if it is set. With no admin key, one is written to /data/admin.key.
      - TUWEN_ADMIN_KEY
      - TUWEN_PUBLIC_METADATA
      - TUWEN_PUBLIC_URL
    volumes:
      - data:/data
      - cache:/cache
    restart: unless-stopped

volumes:
  data:
  cache:
