database: mysql://weir:${DB_PASSWORD}@mysql:3306/weir
redis: redis://redis:6379
auth: {secret: "${JWT_SECRET}"}
admin: {key: "${WEIR_ADMIN_KEY}"}
links: {base_url: "http://localhost:8080"}
