// Stands between the runner and GitHub's container hooks, and adapts the request that it passes on.
const fs = require('fs')
const {Readable} = require('stream')

const request = JSON.parse(fs.readFileSync(0, 'utf8'))
const {container, services} = request.args ?? {}

// The hooks turn "5432:5432" into a host port, which Pod Security refuses, and which two jobs on
// one node cannot share. A job reaches its services on localhost, and needs none.
for (const each of [request.args, container, ...(services ?? [])]) {
  if (each?.portMappings) each.portMappings = each.portMappings.map(mapping => mapping.split(':').pop())
}

// The hooks fill in job.services.NAME.ports only for host ports.
process.on('exit', code => {
  if (code !== 0 || !services?.some(service => service.portMappings?.length)) return
  const response = JSON.parse(fs.readFileSync(request.responseFile, 'utf8'))
  response.context?.services?.forEach((service, i) => {
    const ports = (services[i]?.portMappings ?? []).map(mapping => mapping.split('/')[0])
    service.ports = Object.fromEntries(ports.map(port => [port, port]))
  })
  fs.writeFileSync(request.responseFile, JSON.stringify(response))
})

// A template's pull secrets would replace the one that the hooks make from the job's own credentials.
if (container?.registry && process.env.STARTLINE_HOOK_TEMPLATE_WITH_CREDENTIALS) {
  process.env.ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE = process.env.STARTLINE_HOOK_TEMPLATE_WITH_CREDENTIALS
}

Object.defineProperty(process, 'stdin', {value: Readable.from([JSON.stringify(request) + '\n'])})
const hooks = process.env.STARTLINE_CONTAINER_HOOKS
process.argv[1] = hooks
require('module').runMain(hooks)
