# `go run ./examples/homepage` starts the backends and sets these variables.
# Edit this file while it runs: routes and sources reload by themselves.
auth: {secret: "${JWT_SECRET}"}

sources:
  db:     {sqlite: "${DB_FILE}", timeout: 80ms}
  cache:  {redis: "${REDIS_URL}", timeout: 30ms}
  videos: {http: "${VIDEOS_URL}", timeout: 100ms}
  recs:   {grpc: "${RECS_ADDR}", timeout: 120ms}

gateway:
  routes:
    GET /home:
      budget: 250ms
      rate_limit: {per: auth.sub, rate: 20/s}
      parts:
        profile:                       # no fallback, so it is required
          from: db
          one: select name, last_video_id from users where id = $1
          args: ["{auth.sub}"]
        counters:
          from: cache
          command: [HGETALL, "counters:{auth.sub}"]
          fallback: {stale: 5m, value: {}}
        resume:                        # the reference makes it wait for profile
          from: videos
          get: /videos/{parts.profile.last_video_id}
          pick: [id, title, owner.name]
          fallback: {value: null}
        recs:
          from: recs
          call: recs.v1.Recs/ForUser
          request: {user_id: "{auth.sub}"}
          pick: [videos.id, videos.title]
          switch: recommendations
          fallback: {stale: 10s, file: popular.json}

    PUT /me/name:
      parts:
        renamed:
          from: db
          exec: update users set name = $1, version = version + 1 where id = $2 and version = $3
          args: ["{body.name}", "{auth.sub}", "{body.version}"]
