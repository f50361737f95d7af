name: signups
modules: [signups.welcome]
lifespan: signups.boot:loaded
around_step: signups.boot:fresh_connection
limits: {threads: 20}
