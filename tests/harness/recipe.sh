# shellcheck shell=bash
# The commands of a recipe are taken from the page itself, so that the two cannot differ.

# recipe PAGE HEADING [N]: prints the Nth indented block under that heading, by default the first.
recipe() {
	awk -v heading="$2" -v wanted="${3:-1}" '
		/^#+ / { here = substr($0, index($0, " ") + 1) == heading }
		here && /^    / { blocks += !inside; if (blocks == wanted) print substr($0, 5) }
		{ inside = /^    / }' "$1" | grep .
}

# follow PAGE HEADING [N [SED_SCRIPT]]: runs that block, after the changes that a reader would make.
follow() {
	local commands
	commands=$(recipe "$1" "$2" "${3-}" | sed -E "${4-}")
	eval "$commands"
}
