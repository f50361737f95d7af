name: agent
