# From the repository's root: docker build -f deploy/Dockerfile -t sluice .
FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json asconfig.json ./
COPY scripts scripts
COPY src src
# Without these two keys, the optional SDKs of Azure and Google stay in the image.
RUN npm run build && npm pkg delete devDependencies peerDependenciesMeta && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
COPY --from=build /app/package.json /app/package.json
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
COPY schemas /app/schemas
RUN ln -s /app/dist/cli/main.js /usr/local/bin/sluice
# The image's "node" user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
# Mount a folder that holds sluice.json here.
WORKDIR /etc/sluice
ENTRYPOINT ["sluice"]
CMD ["run"]
