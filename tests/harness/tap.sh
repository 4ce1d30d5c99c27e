# shellcheck shell=bash
# The Test Anything Protocol for shell tests. Source it, make checks, and end with done_testing:
# a program that stops before that has printed no plan, and tests/run counts it as failed.
# There is no way to skip.

tap_count=0 tap_failed=0

# diag TEXT...: prints a comment.
diag() {
	local line
	while IFS= read -r line; do
		printf '# %s\n' "$line"
	done <<<"$*"
}

# pass NAME
pass() {
	printf 'ok %d - %s\n' $((++tap_count)) "$1"
}

# fail NAME [REASON...]
fail() {
	printf 'not ok %d - %s\n' $((++tap_count)) "$1"
	tap_failed=$((tap_failed + 1))
	(($# == 1)) || diag "${@:2}"
}

# check NAME COMMAND...: passes if the command succeeds; its output is shown only if it does not.
# The command runs in a subshell under `set -e`, so a function fails at its first failing step.
check() {
	local output status
	output=$(
		exec 2>&1
		set -eE -o pipefail
		shopt -s inherit_errexit
		trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
		"${@:2}"
	)
	status=$?
	if ((status == 0)); then pass "$1"; else fail "$1" "$output"; fi
}

# is NAME GOT WANTED
is() {
	if [[ $2 == "$3" ]]; then pass "$1"; else fail "$1" "got:    $2"$'\n'"wanted: $3"; fi
}

# like NAME GOT EXTENDED_REGEX
like() {
	if [[ $2 =~ $3 ]]; then pass "$1"; else fail "$1" "got:    $2"$'\n'"wanted: /$3/"; fi
}

# same GOT WANTED: a step of a function under `check`.
same() {
	[[ $1 == "$2" ]] || { printf 'got:    %s\nwanted: %s\n' "$1" "$2" >&2; return 1; }
}

# fails_with EXTENDED_REGEX COMMAND...: a step that must fail, and say why.
fails_with() {
	local output
	if output=$("${@:2}" 2>&1); then
		printf 'succeeded, but should not have: %s\n' "${*:2}" >&2
		return 1
	fi
	[[ $output =~ $1 ]] || { printf 'got:    %s\nwanted: /%s/\n' "$output" "$1" >&2; return 1; }
}

# await SECONDS COMMAND...: a step that repeats a command until it succeeds.
await() {
	local deadline=$((SECONDS + $1))
	until "${@:2}"; do
		((SECONDS <= deadline)) || { printf 'still false after %d s: %s\n' "$1" "${*:2}" >&2; return 1; }
		sleep 0.1
	done
}

# bail REASON...: nothing further can be tested.
bail() {
	printf 'Bail out! %s\n' "$*"
	exit 1
}

# The last command of a test, whose status it gives.
done_testing() {
	printf '1..%d\n' "$tap_count"
	((tap_failed == 0))
}
