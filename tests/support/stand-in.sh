#!/bin/sh
# Stands in for an agent CLI under any name. It notes how it was started, then runs the test's
# script for that name, which can use the functions below to speak pi's format.
name=${0##*/}
call=$(mktemp -d "$STAND_IN/calls/$name.XXXXXX")
printf '%s\0' "$@" >"$call/args"
env >"$call/env"
previous=
for argument in "$@"; do
    case $previous in
    --append-system-prompt | --append-system-prompt-file) cp "$argument" "$call/prompt" ;;
    --usage-output-file) usage_file=$argument ;;
    --session) session=$argument ;;
    --input-format) reads_lines=yes ;;
    esac
    previous=$argument
done
# Claude Code's stdin stays open for further messages.
if [ "${reads_lines-}" ]; then head -n 1; else cat; fi >"$call/stdin"
echo $$ >>"$STAND_IN/pids"
echo "$call" >>"$STAND_IN/order"
task=$(head -c 4000 "$call/stdin")
task=${task#Task: }

# Each message uses 100 input and 10 output tokens, and costs a cent.
message() {
    printf '{"type":"message_end","message":{"role":"assistant","content":[%s],"model":"fake-1",' "$2"
    printf '"usage":{"input":100,"output":10,"cacheRead":0,"cacheWrite":0,"cost":{"total":0.01}},'
    printf '"stopReason":"%s","errorMessage":"%s"}}\n' "$1" "${3-}"
}
answer() {
    message stop "{\"type\":\"text\",\"text\":\"$(printf '%s' "$1" | sed 's/["\\]/\\&/g' | awk '{printf "%s%s", gap, $0; gap = "\\n"}')\"}"
}
fail() { message error "" "$1"; }
delta() { printf '{"type":"message_update","assistantMessageEvent":{"type":"text_delta","delta":"%s"}}\n' "$1"; }
tool() {
    message toolUse "{\"type\":\"toolCall\",\"id\":\"t\",\"name\":\"$1\",\"arguments\":$2}"
    echo '{"type":"tool_execution_end","toolCallId":"t","isError":false}'
}
# A call that does its work between its start and its end: use NAME ARGUMENTS COMMAND.
use() {
    message toolUse "{\"type\":\"toolCall\",\"id\":\"t\",\"name\":\"$1\",\"arguments\":$2}"
    eval "$3"
    echo '{"type":"tool_execution_end","toolCallId":"t","isError":false}'
}
# Keeps a conversation as pi does, with a line for each task that it has been given.
remember() {
    mkdir -p "${session%/*}"
    [ -s "$session" ] || printf '{"type":"session","cwd":"%s"}\n{"role":"assistant"}\n' "$PWD" >"$session"
    echo "$task" | head -n 1 >>"$session"
}
# True the first time that it is called with this word.
once() { mkdir "$STAND_IN/once.$1" 2>/dev/null; }
# Leaves a mark that the test can wait for, and then hangs.
hang() {
    : >"$STAND_IN/hanging.$$"
    sleep 60
}

. "$STAND_IN/$name.sh"
