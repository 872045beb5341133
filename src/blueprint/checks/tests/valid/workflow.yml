name: CI
on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  schedule:
    - cron: "0 3 * * 1"
permissions:
  contents: read
  id-token: write
env:
  IMAGE: ghcr.io/${{ github.repository }}
  JWT_SECRET: ci-only-secret-0123456789abcdef

jobs:
  unit-tests:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        node: [20, 22]
    services:
      postgres:
        image: postgres:16
        env:
          POSTGRES_PASSWORD: postgres
        ports: [5432:5432]
        options: >-
          --health-cmd pg_isready
          --health-interval 10s
    env:
      DATABASE_URL: postgresql://postgres:postgres@localhost:5432/test
      STRIPE_SECRET_KEY: sk_test_dummy
    steps:
      - uses: actions/checkout@v4.2.2
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - uses: actions/cache@v4
        with:
          path: .cache
          key: ${{ hashFiles('steps.json', 'secrets.lock') }}
      - run: node steps.js && cat needs.txt
  image:
    needs: [unit-tests]
    runs-on: ubuntu-latest
    outputs:
      digest: ${{ steps.push.outputs.digest }}
    steps:
      - uses: docker/login-action@v3
        with:
          password: ${{ secrets.GITHUB_TOKEN }}
      - id: push
        uses: docker/build-push-action@v6
      - uses: docker://alpine:3.20
  deploy:
    needs: image
    if: github.ref == 'refs/heads/main' && !contains(needs.*.result, 'failure')
    environment: production
    runs-on: ubuntu-latest
    env:
      DIGEST: ${{ needs.image.outputs.digest }}
      DATABASE_URL: postgres://app:${{ secrets.DB_PASSWORD }}@db/app
    steps:
      - if: env.DIGEST != ''
        run: ./deploy "$DIGEST"
  notify:
    needs: deploy
    uses: example/workflows/.github/workflows/notify.yml@v1
    secrets: inherit
