push:
  allowed_origins: ["http://127.0.0.1:*", "http://localhost:*"]
  namespaces:
    room: {delivery: durable, subscribe: authenticated}
    state: {subscribe: authenticated}
    live: {subscribe: authenticated, client_publish: true}
