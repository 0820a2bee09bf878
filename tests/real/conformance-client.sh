#!/usr/bin/env bash
# Drive runner as the client of one scenario of the MCP conformance suite, which gives the server's address last.
#   conformance client --command 'conformance-client.sh RUNNER' --scenario NAME
set -euo pipefail
program=$1 url=$2
work=$(mktemp -d); trap 'rm -rf "$work"' EXIT
runner() { env -i HOME="$work" PATH=/usr/bin:/bin RUNNER_KEYRING=off BROWSER='curl -sL' "$program" -C "$work" "$@"; }
given() { python3 -c 'import json, sys; print(json.dumps(json.loads(sys.argv[1])[sys.argv[2]]))' "$MCP_CONFORMANCE_CONTEXT" "$1"; }

mkdir "$work/tasks"
printf 'prompt = "-"\nmcp_servers = "s"\n' >"$work/tasks/t.toml"
{
  printf 'name = "c"\n[models.m]\nprovider = "ollama"\nmodel = "unused"\n[servers.s]\nurl = "%s"\n' "$url"
  case $MCP_CONFORMANCE_SCENARIO in
    auth/pre-registration) echo "oauth = { client_id = $(given client_id), client_secret = $(given client_secret) }" ;;
    auth/basic-cimd) echo 'oauth.client_id = "https://conformance-test.local/client-metadata.json"' ;;
  esac
} >"$work/runner.toml"

case $MCP_CONFORMANCE_SCENARIO in
  tools_call) runner tools t --call add_numbers --args '{"a": 1, "b": 2}' ;;
  sse-retry) runner tools t --call test_reconnection ;;
  auth/*) runner server login s; runner server test s ;;
  *) runner server test s ;;
esac
