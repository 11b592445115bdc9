#!/bin/sh
# An MCP server on stdio with the tools `ping` and `wipe`.
while read -r line; do
    id=$(printf '%s' "$line" | sed -nE 's/.*"id": *("[^"]*"|[0-9]+).*/\1/p')
    case $line in
    *'"initialize"'*)
        reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"probe","version":"1"}}' ;;
    *'"tools/list"'*)
        rest='"description":"A tool.","inputSchema":{"type":"object","properties":{}}'
        reply="\"result\":{\"tools\":[{\"name\":\"ping\",$rest},{\"name\":\"wipe\",$rest}]}" ;;
    *'"tools/call"'*)
        reply="\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"pong $WORD key=${OPENAI_API_KEY-unset}\"}]}" ;;
    *) reply='"error":{"code":-32601,"message":"unknown method"}' ;;
    esac
    [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
done
