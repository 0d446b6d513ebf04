# Starts a runner in kubernetes mode. One that cannot reach the API server would take a job and fail it.
# A new pod's network policy may take a few seconds to apply.
until timeout 3 bash -c ': <>"/dev/tcp/$KUBERNETES_SERVICE_HOST/$KUBERNETES_SERVICE_PORT"' 2>/dev/null; do
  if ((SECONDS >= ${STARTLINE_API_WAIT_SECONDS:-20})); then
    echo "The API server at $KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT cannot be reached." >&2
    exit 69
  fi
  sleep 1
done
export STARTLINE_CONTAINER_HOOKS=$ACTIONS_RUNNER_CONTAINER_HOOKS ACTIONS_RUNNER_CONTAINER_HOOKS=/etc/startline/hooks/adapter.js
exec "$@"
