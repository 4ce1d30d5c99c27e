/* Settings as rnfsd.conf spells them. */
#include "daemon/config/settings.h"

enum {
	ORIGIN_COLUMN = 44,
};

static void print_string(const char *text, size_t len, FILE *out)
{
	fputc('"', out);
	for (const unsigned char *c = (const unsigned char *)text; len; c++, len--) {
		if (*c < ' ')
			fprintf(out, "\\x%02x", *c);
		else
			fprintf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
	}
	fputc('"', out);
}

/* @list has commas between its items. */
static void print_list(const char *list, FILE *out)
{
	fputs("[ ", out);
	while (*list) {
		size_t len = strcspn(list, ",");

		print_string(list, len, out);
		list += len + (list[len] == ',');
		fputs(*list ? ", " : " ", out);
	}
	fputc(']', out);
}

static void print_fabrics(unsigned int fabrics, FILE *out)
{
	const char *separator = "[ ";

	for (enum rdma_fabric fabric = 0; fabric < RDMA_FABRICS; fabric++) {
		if (fabrics & (1U << fabric)) {
			fprintf(out, "%s\"%s\"", separator, rdma_fabric_name(fabric));
			separator = ", ";
		}
	}
	fputs(" ]", out);
}

static void setting_print(const struct setting *setting, const struct settings *settings, FILE *out)
{
	const void *field = (const char *)settings + setting->offset;

	switch (setting->type) {
	case SETTING_BOOL:
		fputs(*(const bool *)field ? "true" : "false", out);
		break;
	case SETTING_NUMBER:
		if (field == &settings->nfs.grace_s && settings->nfs.grace_s == GRACE_AUTOMATIC)
			fprintf(out, "%u", DEFAULT_GRACE_S);
		else
			fprintf(out, "%u", *(const unsigned int *)field);
		break;
	case SETTING_PATH:
		print_string(field, strlen(field), out);
		break;
	case SETTING_ADDRESSES:
		if (strchr(field, ','))
			print_list(field, out);
		else
			print_string(field, strlen(field), out);
		break;
	case SETTING_LOG_LEVEL:
		fprintf(out, "\"%s\"", log_level_name(*(const int *)field));
		break;
	case SETTING_FABRICS:
		print_fabrics(*(const unsigned int *)field, out);
		break;
	case SETTING_LEGACY:
		fprintf(out, "\"%s\"", rdma_legacy_name(*(const enum rdma_legacy *)field));
		break;
	}
}

struct setting_text setting_spell(const struct setting *setting, const struct settings *settings)
{
	struct setting_text value = { "" };
	FILE *out = fmemopen(value.text, sizeof(value.text), "w");

	if (out) {
		setting_print(setting, settings, out);
		fclose(out);
	}
	return value;
}

void settings_print(const struct settings *settings, bool all, FILE *out)
{
	const struct setting *setting;

	for (unsigned int i = 0; (setting = setting_at(i)); i++) {
		const char *origin = settings->origins[i];
		bool for_tests = strchr(setting->name, '.');
		int len;

		if (!*origin && (!all || for_tests))
			continue;
		len = fprintf(out, "# %s = %s;", setting->name,
			      setting_spell(setting, settings).text);
		fprintf(out, "%*s  %s%s\n", MAX(ORIGIN_COLUMN - len, 0), "", *origin ? "from " : "",
			*origin ? origin : "by default");
	}
	if (!all)
		fputs("# Each setting that is not named here has its default; --verbose lists "
		      "them.\n",
		      out);
}
