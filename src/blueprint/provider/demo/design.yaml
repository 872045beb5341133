# The demo's reply to each agent.

discovery:
  confidence: 0.9
  understanding:
    title: Football field booking
    summary: >-
      Players find a free football field nearby, book it and pay online, and owners manage their
      fields and bookings. This design is the demo provider's script; no model wrote it.
    problem: Fields are booked by phone, so players cannot see what is free and owners double-book.
    target_users: [Amateur players and team captains, Owners of football venues]
    user_roles: [player, owner, admin]
    business_goals: [Fill more of each field's open hours, End double bookings]
    core_features:
      - {id: F-1, text: Accounts and sign-in}
      - {id: F-2, text: Owners list their fields with prices and opening hours}
      - {id: F-3, text: Players search for fields that are free}
      - {id: F-4, text: Players book and cancel}
      - {id: F-5, text: Payment by card when booking}
      - {id: F-6, text: Owners see their bookings}
    out_of_scope: [Leagues and tournaments, Native mobile apps]
    constraints: [Card details never reach our servers]
    integrations: [Stripe for payments]
    technology_preferences: []
    assumptions: [One currency and one time zone]
  questions:
    - question: How do players pay?
      options: [By card when they book, At the venue, A deposit online and the rest at the venue]
    - question: Who lists the fields?
      options: [Many independent owners, One company that owns them all]

requirements:
  functional_requirements:
    - id: FR-1
      text: A visitor registers as a player or an owner, and signs in with email and password.
      features: [F-1]
      acceptance_criteria:
        - An email that is already registered is refused with 409.
        - A wrong password gives 401 and no token.
    - id: FR-2
      text: An owner adds and edits fields, each with a city, a surface, an hourly price and opening hours.
      features: [F-2]
      acceptance_criteria: [An owner cannot change another owner's field.]
    - id: FR-3
      text: Anyone searches fields by city and surface, and sees when each is taken.
      features: [F-3]
      acceptance_criteria: [A cancelled booking does not count as taken.]
    - id: FR-4
      text: A player books a field for whole hours within its opening hours.
      features: [F-4]
      acceptance_criteria:
        - Of two simultaneous bookings that overlap, exactly one succeeds.
        - A booking that is not paid within 15 minutes is cancelled.
    - id: FR-5
      text: A player pays for a booking by card, which confirms it.
      features: [F-5]
      acceptance_criteria:
        - Only a payment event with a valid signature confirms a booking.
        - The same event, delivered twice, is applied once.
    - id: FR-6
      text: A player cancels up to 24 hours before the start, and is refunded.
      features: [F-4, F-5]
      acceptance_criteria: [A later cancellation is refused with 409.]
    - id: FR-7
      text: Players see their own bookings, owners those of their fields, and admins all.
      features: [F-4, F-6]
      acceptance_criteria: [A player never sees another player's booking.]
  non_functional_requirements:
    - {id: NFR-1, text: "A search answers within 300 ms at the 95th percentile, with 10,000 fields."}
    - {id: NFR-2, text: "Passwords are stored as Argon2id hashes, and all traffic uses TLS."}
    - {id: NFR-3, text: "The database is backed up daily, and can be restored within an hour."}
  user_stories:
    - As a player, I want to see which fields are free tonight, so that I need not phone around.
    - As an owner, I want bookings paid in advance, so that no-shows cost me nothing.
    - As an admin, I want to look up any booking, so that I can settle a dispute.
  constraints: [Card details never reach our servers]
  assumptions: [One currency and one time zone, Many independent owners list the fields]

architecture:
  runtime: node
  database: postgresql
  components:
    - name: Web app
      kind: frontend
      technology: React with Vite
      description: Search, booking and the owner's pages, served as static files.
      requirements: [FR-2, FR-3, FR-7]
    - name: Booking API
      kind: backend
      technology: Node.js 22 with Fastify
      description: All rules of booking and payment. A timer in it cancels unpaid bookings.
      requirements: [FR-1, FR-2, FR-3, FR-4, FR-5, FR-6, FR-7, NFR-1, NFR-2]
    - name: Database
      kind: database
      technology: PostgreSQL 17
      description: The one record of who has which field when.
      requirements: [FR-4, NFR-3]
    - name: Stripe
      kind: external
      technology: Stripe Checkout
      description: Takes card payments and makes refunds.
      requirements: [FR-5, FR-6]
  connections:
    - {from: Web app, to: Booking API, label: JSON over HTTPS}
    - {from: Booking API, to: Database, label: SQL}
    - {from: Booking API, to: Stripe, label: checkouts and refunds}
    - {from: Stripe, to: Booking API, label: signed webhooks}
  authentication: Email and password, exchanged for a bearer token (JWT) that lasts one hour.
  security:
    - Every query is limited to what the caller's role may see.
    - Sign-in attempts are rate-limited by address and by account.
  scalability: ["The API holds no state, so more copies can run behind a load balancer."]
  deployment: One container for the API, beside a managed PostgreSQL.

database:
  engine: postgresql
  enums:
    - {name: user_role, values: [player, owner, admin]}
    - {name: surface, values: [grass, artificial, indoor]}
    - {name: booking_status, values: [pending, confirmed, cancelled]}
    - {name: payment_status, values: [open, paid, refunded]}
  entities:
    - name: users
      description: Everyone who can sign in.
      requirements: [FR-1]
      fields:
        - {name: id, type: uuid, primary_key: true}
        - {name: email, type: string, unique: true}
        - {name: password_hash, type: string}
        - {name: name, type: string}
        - {name: role, type: enum, references: user_role}
    - name: fields
      description: A football field that can be booked.
      requirements: [FR-2, FR-3]
      fields:
        - {name: id, type: uuid, primary_key: true}
        - {name: owner_id, type: uuid, references: users}
        - {name: name, type: string}
        - {name: city, type: string}
        - {name: surface, type: enum, references: surface}
        - {name: hourly_price, type: decimal}
        - {name: opens_at, type: time}
        - {name: closes_at, type: time}
      indexes: [{fields: [city, surface]}]
    - name: bookings
      description: One player's hold on a field for some hours.
      requirements: [FR-4, FR-6, FR-7]
      fields:
        - {name: id, type: uuid, primary_key: true}
        - {name: field_id, type: uuid, references: fields}
        - {name: player_id, type: uuid, references: users}
        - {name: starts_at, type: timestamp}
        - {name: ends_at, type: timestamp}
        - {name: price, type: decimal}
        - {name: status, type: enum, references: booking_status}
        - {name: created_at, type: timestamp}
      indexes: [{fields: [field_id, starts_at]}, {fields: [player_id]}]
    - name: payments
      description: The card payment for a booking.
      requirements: [FR-5, FR-6]
      fields:
        - {name: id, type: uuid, primary_key: true}
        - {name: booking_id, type: uuid, references: bookings, unique: true}
        - {name: checkout_id, type: string, unique: true}
        - {name: amount, type: decimal}
        - {name: status, type: enum, references: payment_status}
        - {name: paid_at, type: timestamp, nullable: true}
  constraints:
    - Two bookings of one field that are not cancelled never overlap.
    - A booking ends after it starts.

api:
  authentication: bearer
  authorization: Owners change only their own fields, and players only their own bookings.
  error_handling:
    - An error is a JSON object with a code and a message.
    - A clash with another booking is 409.
  extra_fields:
    - {name: password, type: string}
    - {name: token, type: string}
    - {name: checkout_url, type: string}
  endpoints:
    - {method: GET, path: /health, summary: Say whether the service is up, public: true}
    - method: POST
      path: /users
      summary: Register
      requirements: [FR-1]
      public: true
      entity: users
      request: [email, password, name, role]
      response: [id, email, name, role]
      enum_values: [{field: role, values: [player, owner]}]
    - method: POST
      path: /sessions
      summary: Sign in
      requirements: [FR-1]
      public: true
      entity: users
      request: [email, password]
      response: [token]
    - method: GET
      path: /fields
      summary: Search fields
      requirements: [FR-3]
      public: true
      entity: fields
      response: [id, name, city, surface, hourly_price, opens_at, closes_at]
      filters: [city, surface]
      paginated: true
    - method: POST
      path: /fields
      summary: Add a field
      requirements: [FR-2]
      roles: [owner]
      entity: fields
      request: [name, city, surface, hourly_price, opens_at, closes_at]
      response: [id]
    - method: PATCH
      path: /fields/{id}
      summary: Edit a field
      requirements: [FR-2]
      roles: [owner, admin]
      entity: fields
      request: [name, surface, hourly_price, opens_at, closes_at]
      response: [id, name, city, surface, hourly_price, opens_at, closes_at]
    - method: GET
      path: /fields/{field_id}/taken
      summary: List the times at which a field is taken
      requirements: [FR-3]
      public: true
      entity: bookings
      response: [starts_at, ends_at]
      filters: [starts_at]
      paginated: true
    - method: POST
      path: /bookings
      summary: Book a field
      requirements: [FR-4]
      roles: [player]
      entity: bookings
      request: [field_id, starts_at, ends_at]
      response: [id, price, status]
      enum_values: [{field: status, values: [pending]}]
    - method: GET
      path: /bookings
      summary: List the bookings that the caller may see
      requirements: [FR-7]
      entity: bookings
      response: [id, field_id, player_id, starts_at, ends_at, price, status]
      filters: [field_id, status]
      paginated: true
    - method: POST
      path: /bookings/{id}/cancellation
      summary: Cancel a booking and refund it
      requirements: [FR-6]
      roles: [player, admin]
      entity: bookings
      response: [id, status]
      enum_values: [{field: status, values: [cancelled]}]
    - method: POST
      path: /payments
      summary: Begin to pay for a booking
      requirements: [FR-5]
      roles: [player]
      entity: payments
      request: [booking_id]
      response: [id, amount, checkout_url]
    - method: POST
      path: /payments/events
      summary: Receive a signed payment event from Stripe
      requirements: [FR-5]
      public: true
      entity: payments
      request: [checkout_id, status]
      enum_values: [{field: status, values: [paid, refunded]}]

devops:
  dockerfile: |
    FROM node:22-alpine AS build
    WORKDIR /app
    COPY package.json package-lock.json ./
    RUN npm ci
    COPY . .
    RUN npm run build && npm prune --omit=dev

    FROM node:22-alpine
    ENV NODE_ENV=production
    WORKDIR /app
    COPY --from=build /app/package.json ./
    COPY --from=build /app/node_modules ./node_modules
    COPY --from=build /app/dist ./dist
    USER 1000:1000
    EXPOSE 3000
    HEALTHCHECK --interval=30s --timeout=3s CMD ["wget", "-q", "--spider", "http://127.0.0.1:3000/health"]
    CMD ["node", "dist/server.js"]
  docker_compose: |
    services:
      api:
        build: .
        ports:
          - "3000:3000"
        environment:
          DATABASE_URL: postgres://booking:${POSTGRES_PASSWORD}@db:5432/booking
          JWT_SECRET: ${JWT_SECRET}
          STRIPE_SECRET_KEY: ${STRIPE_SECRET_KEY}
          STRIPE_WEBHOOK_SECRET: ${STRIPE_WEBHOOK_SECRET}
        depends_on:
          db:
            condition: service_healthy
      db:
        image: postgres:17-alpine
        environment:
          POSTGRES_USER: booking
          POSTGRES_DB: booking
          POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
        volumes:
          - db-data:/var/lib/postgresql/data
        healthcheck:
          test: ["CMD", "pg_isready", "-U", "booking"]
          interval: 5s
          retries: 10
    volumes:
      db-data:
  github_actions: |
    name: CI
    on:
      push:
        branches: [main]
      pull_request:
    permissions:
      contents: read
    jobs:
      test:
        runs-on: ubuntu-latest
        services:
          db:
            image: postgres:17-alpine
            env:
              POSTGRES_HOST_AUTH_METHOD: trust
            ports:
              - 5432:5432
            options: --health-cmd pg_isready --health-interval 5s --health-retries 10
        steps:
          - uses: actions/checkout@v4
          - uses: actions/setup-node@v4
            with:
              node-version: 22
              cache: npm
          - run: npm ci
          - run: npm test
            env:
              DATABASE_URL: postgres://postgres@localhost:5432/postgres
      image:
        needs: test
        runs-on: ubuntu-latest
        steps:
          - uses: actions/checkout@v4
          - run: docker build --tag "booking-api:$GITHUB_SHA" .
  environment_variables:
    - {name: DATABASE_URL, purpose: Where the API finds PostgreSQL}
    - {name: POSTGRES_PASSWORD, purpose: The local database's password}
    - {name: JWT_SECRET, purpose: Signs the bearer tokens}
    - {name: STRIPE_SECRET_KEY, purpose: Creates checkouts and refunds}
    - {name: STRIPE_WEBHOOK_SECRET, purpose: Verifies payment events}
  ci_cd_pipeline: Every push is tested against PostgreSQL, and then the image is built.
  deployment_strategy: A rolling update, in which a new container takes traffic once it is healthy.
  health_checks: [GET /health queries the database, pg_isready for the local database]
  logging: One JSON line for each request, on standard output, with no tokens or emails.
  monitoring: Alerts on the rate of 5xx answers, and on payment events that fail.
  secrets_management: The host's secret store sets the variables; none is in the repository.

summarizer: This summary is part of the demo's script, and says nothing of the document.

reviewer:
  score: 90
  issues:
    - artifact: database
      severity: suggestion
      problem: The rule against overlapping bookings is only stated.
      evidence: FR-4 allows one of two simultaneous bookings, and no index of bookings enforces that.
      fix: Add an exclusion constraint on the field and the time range.
