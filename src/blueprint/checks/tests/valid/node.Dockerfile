ARG NODE_VERSION=22
FROM node:${NODE_VERSION}-alpine
WORKDIR /app
ENV DATABASE_URL="postgresql://user:password@localhost:5432/db"
ENV NEXTAUTH_SECRET=build-time-only
COPY . .
RUN npx prisma generate && npm run build

FROM node:${NODE_VERSION}-alpine AS runner
WORKDIR /app
ARG SENTRY_AUTH_TOKEN
ENV NODE_ENV production
ENV NEXT_PUBLIC_MAPS_API_KEY=maps JWT_SECRET=""
COPY --from=0 /app/.next/standalone ./
USER node
HEALTHCHECK CMD wget -qO- http://localhost:3000/health || exit 1
CMD ["node", "server.js"]
