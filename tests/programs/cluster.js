// Starts a Node process of about 80 MiB for each CPU, and fails if one is killed.
const cluster = require('cluster')
if (cluster.isPrimary) {
  require('os').cpus().forEach(() => cluster.fork().on('exit', status => { if (status !== 0) process.exitCode = 1 }))
} else {
  const held = Buffer.alloc(64 << 20, 1)
  setTimeout(() => process.exit(held[0] - 1), 1500)
}
