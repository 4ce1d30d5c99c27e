#!/bin/bash
# The man pages, the example file and the reference pages, against the programs' own tables of
# settings, export options, flags and commands. Also the links between the pages.
# shellcheck disable=SC2016,SC2317 # backquotes are Markdown; the functions are called through `check`
#
# Run: cell check host asan
. tests/harness/machine.sh

export LC_ALL=C
pages=(*.md docs/*.md)

# Prints "NAME VALUE" for each setting. The test's machine has no settings, so these are defaults.
defaults() {
	rnfsd --check --verbose | sed -En 's/^# ([a-z0-9_]+) = (.*); +by default$/\1 \2/p'
}

# same_names WHAT PROGRAM'S PAGE'S: both have a name on each line.
same_names() {
	[[ $2 ]]
	same "$(comm -23 <(sort -u <<<"$2") <(sort -u <<<"$3") | sed "s/\$/ is missing from $1/"
	comm -13 <(sort -u <<<"$2") <(sort -u <<<"$3") | sed "s/\$/ is in $1, but does not exist/")" ''
}

# same_settings FILE LINES: each line is a name, and perhaps a value, which must then be the default.
# Where the default is empty, the value may be an example.
same_settings() {
	local name value wanted all
	all=$(defaults)
	same_names "$1" "$(cut -d' ' -f1 <<<"$all")" "$(cut -d' ' -f1 <<<"$2")"
	while read -r name value; do
		wanted=$(sed -n "s/^$name //p" <<<"$all")
		[[ ! $value || $wanted == '""' ]] || same "$name = $value" "$name = $wanted"
	done <<<"$2"
}

example_file() {
	same_settings etc/rnfsd.conf "$(sed -En 's/^#([a-z0-9_]+) = (.*);$/\1 \2/p' etc/rnfsd.conf)"
}
check 'etc/rnfsd.conf has each setting, with its default' example_file

# items PAGE: the heads of its lists, one to a line, without quoting.
items() {
	sed -n 's/^\.It //p' "docs/man/$1" | sed 's/\\(dq/"/g; s/\\-/-/g; s/ , /\n/g' | sed 's/^Cm //'
}

settings_page() {
	same_settings 'rnfsd.conf.5' "$(items rnfsd.conf.5 | sed 's/ No = / /')"
}
check 'rnfsd.conf(5) has each setting, with its default' settings_page

# rows PAGE HEADING: the rows of the tables whose first column has that heading.
rows() {
	awk -v head="| $2 |" 'index($0, head) == 1 { on = 1; next } !/^\|/ { on = 0 } on' "docs/$1"
}

# A default that is put in words is not compared.
settings_table() {
	same_settings docs/configuration.md "$(rows configuration.md Setting | awk -F' *[|] *' '
		{ gsub(/`/, ""); if ($3 !~ /^(".*"|[0-9]+|true|false)$/) $3 = ""
		  for (n = split($2, names, ", "); n && $2 !~ /^-/; n--) print names[n], $3 }')"
}
check 'configuration.md has each setting, with its default' settings_table

options() {
	local names
	names=$("/run/build/tests/manual/tool_options")
	same_names rnfsd-exports.5 "$names" "$(items rnfsd-exports.5 | cut -d' ' -f1)"
	same_names docs/exports.md "$names" \
		"$(rows exports.md Option | cut -d'|' -f2 | grep -Eo '`[a-z_]+' | tr -d '`')"
}
check 'rnfsd-exports(5) and exports.md have each export option' options

flags() {
	same_names rnfsd.8 "$(rnfsd --help | grep -Eo -- '--[a-z-]+')" \
		"$(items rnfsd.8 | sed -En 's/^Fl (-[a-z-]+).*/-\1/p')"
}
check 'rnfsd(8) has each flag' flags

commands() {
	same_names rnfsctl.8 "$(rnfsctl --help | sed -En 's/^  ([a-z][a-z-]*).*/\1/p')" \
		"$(sed -En 's/\\-/-/g; s/^\.It Cm ([a-z-]+).*/\1/p' docs/man/rnfsctl.8)"
}
check 'rnfsctl(8) has each command' commands

# anchors FILE: those that its headings make.
anchors() {
	sed -En 's/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

broken_links() {
	local page link file
	for page in "${pages[@]}"; do
		while read -r link; do
			file=${link%%#*}
			file=$(dirname "$page")/${file:-${page##*/}}
			[[ -e $file && ($link != *#* || $'\n'$(anchors "$file")$'\n' == *$'\n'${link#*#}$'\n'*) ]] ||
				echo "$page: $link"
		done < <(grep -v '^    ' "$page" | grep -Eo '\]\([^):]+\)' | sed 's/^..//; s/.$//')
	done
}
is 'each link leads to a file, and to a heading that it has' "$(broken_links)" ''

unlisted_pages() {
	local page
	for page in "${pages[@]}"; do
		[[ $page == README.md ]] || grep -Fq "]($page)" README.md || echo "$page"
	done
}
is 'the README lists each page' "$(unlisted_pages)" ''

done_testing
