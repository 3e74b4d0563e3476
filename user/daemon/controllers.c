#include "daemon/controllers.h"

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/quantity.h"
#include "daemon/config.h"
#include "daemon/writers.h"

#define SYMBOL "mroce_controller"
/* Up to here a double holds every whole number. */
#define MAX_PARAMETER 0x1p53

struct loaded_controller {
	SLIST_ENTRY(loaded_controller) link;
	void *handle;
	const struct mroce_controller *code;
	uint64_t counters[MROCE_CONTROLLER_COUNTERS];
	char path[PATH_MAX];
};

static size_t count_parameters(const struct mroce_controller *code)
{
	size_t count = 0;

	while (count < MROCE_CONTROLLER_PARAMETERS && code->parameters[count].name)
		count++;
	return count;
}

/* The first of that name, or NULL. */
static const struct mroce_controller_parameter *find_parameter(const struct mroce_controller *code,
							       const char *name)
{
	for (size_t i = 0; i < count_parameters(code); i++) {
		if (!strcasecmp(code->parameters[i].name, name))
			return &code->parameters[i];
	}
	return NULL;
}

/* A file's keys have their dashes turned into underscores, so no key could match a dash. */
static int check_name(const char *what, const char *name, bool is_repeated)
{
	if (!config_is_name(name) || strchr(name, '-'))
		return FAIL(EINVAL, "a %s's name is 1 to %d letters, digits or _, not '%s'", what,
			    CONFIG_MAX_NAME, name);
	return is_repeated ? FAIL(EINVAL, "it has two %ss called %s", what, name) : 0;
}

static int check_parameter(const struct mroce_controller *code,
			   const struct mroce_controller_parameter *parameter)
{
	if (parameter->kind > MROCE_PARAMETER_TIME)
		return FAIL(EINVAL, "its parameter %s is of the unknown kind %u", parameter->name,
			    parameter->kind);
	if (!(0 <= parameter->min && parameter->min <= parameter->initial &&
	      parameter->initial <= parameter->max && parameter->max <= MAX_PARAMETER))
		return FAIL(EINVAL, "its parameter %s must have 0 <= min <= initial <= max <= 2^53",
			    parameter->name);
	return check_name("parameter", parameter->name,
			  find_parameter(code, parameter->name) != parameter);
}

static int check_counter(const struct mroce_controller *code, size_t index)
{
	const char *const *names = code->counter_names;
	bool is_repeated = false;

	if (!names[index])
		return 0;
	for (size_t i = 0; i < index; i++)
		is_repeated |= names[i] && !strcmp(names[i], names[index]);
	return check_name("counter", names[index], is_repeated);
}

int controllers_check(const struct mroce_controller *code)
{
	int error = 0;

	if (code->version != MROCE_CONTROLLER_VERSION)
		return FAIL(EINVAL,
			    "it has version %u of the interface, and this mroced has %d; build it "
			    "with this release's mroce/controller.h",
			    code->version, MROCE_CONTROLLER_VERSION);
	if (!code->name || !config_is_name(code->name))
		return FAIL(EINVAL, "it needs a name of " CONFIG_NAME_RULE);
	if (!code->run)
		return FAIL(EINVAL, "it has no run function");
	for (size_t i = 0; !error && i < count_parameters(code); i++)
		error = check_parameter(code, &code->parameters[i]);
	for (size_t i = 0; !error && i < MROCE_CONTROLLER_COUNTERS; i++)
		error = check_counter(code, i);
	return error;
}

static int make_path(const struct controllers *controllers, const char *name, char path[PATH_MAX])
{
	bool is_shipped = !strchr(name, '/');
	const char *start = is_shipped ? controllers->folder : name;
	char here[PATH_MAX] = "";

	if (is_shipped && !config_is_name(name))
		return FAIL(EINVAL, "no shipped controller is called '%s'; for a file, write ./%s",
			    name, name);
	if (*start != '/' && !getcwd(here, sizeof(here)))
		return FAIL_ERRNO("cannot find the folder that %s is in", start);

	size_t length = (size_t)snprintf(path, PATH_MAX, "%s%s%s", here, *here ? "/" : "", start);

	if (length + strlen(is_shipped ? name : "") + sizeof("/.so") > PATH_MAX)
		return FAIL(ENAMETOOLONG, "the path of the controller '%.60s' is too long", name);
	if (!is_shipped)
		return 0;
	sprintf(path + length, "/%s.so", name);
	for (char *letter = path + length; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return 0;
}

/* Opening an object runs its constructors, so its writers are checked first. */
static int open_object(struct loaded_controller *object)
{
	struct stat status;

	if (stat(object->path, &status))
		return FAIL(errno, "%m");
	if (!S_ISREG(status.st_mode))
		return FAIL(EINVAL, "it is not a file");

	int error = geteuid() ? 0 : writers_check(object->path);

	if (error)
		return error;
	object->handle = dlopen(object->path, RTLD_NOW | RTLD_LOCAL);
	if (!object->handle)
		return FAIL(ENOEXEC, "%s", dlerror());
	object->code = dlsym(object->handle, SYMBOL);
	if (!object->code)
		return FAIL(ENOEXEC, "it does not define " SYMBOL "; see mroce/controller.h");
	return controllers_check(object->code);
}

static void close_object(struct loaded_controller *object)
{
	if (object->handle)
		dlclose(object->handle);
	free(object);
}

/* The loader gives one handle to one file, whatever its names. */
static struct loaded_controller *keep(struct controllers *controllers,
				      struct loaded_controller *object)
{
	struct loaded_controller *known;

	SLIST_FOREACH(known, &controllers->loaded, link)
	{
		if (known->handle == object->handle) {
			close_object(object);
			return known;
		}
	}
	SLIST_INSERT_HEAD(&controllers->loaded, object, link);
	return object;
}

int controllers_load(struct controllers *controllers, const char *name,
		     struct controller *controller)
{
	struct loaded_controller *object = calloc(1, sizeof(*object));

	if (!object)
		return FAIL(ENOMEM, "there is no memory for a controller");

	int error = make_path(controllers, name, object->path);

	if (!error && (error = open_object(object)))
		error_set("cannot load the controller %s: %s", object->path, error_message());
	if (error) {
		close_object(object);
		return error;
	}
	object = keep(controllers, object);
	*controller = (struct controller){.code = object->code, .counters = object->counters};
	for (size_t i = 0; i < count_parameters(object->code); i++)
		controller->parameters[i] = object->code->parameters[i].initial;
	return 0;
}

void controllers_unload(struct controllers *controllers)
{
	for (struct loaded_controller *object; (object = SLIST_FIRST(&controllers->loaded));) {
		SLIST_REMOVE_HEAD(&controllers->loaded, link);
		close_object(object);
	}
}

const char *controllers_path(const struct controller *controller)
{
	return CONTAINER_OF(controller->counters, struct loaded_controller, counters)->path;
}

/* Not a QUANTITY_FRACTION, which would round a small gain to a different one. */
static int parse_number(const struct mroce_controller_parameter *parameter, const char *text,
			double *value)
{
	char *end;
	double number = strtod(text, &end);

	if (end == text || *end)
		return FAIL(EINVAL, "%s takes a number such as 0.5, not '%s'", parameter->name,
			    text);
	if (!(number >= parameter->min && number <= parameter->max))
		return FAIL(ERANGE, "%s must be from %g to %g, not %s", parameter->name,
			    parameter->min, parameter->max, text);
	*value = number;
	return 0;
}

static int parse_time(const struct mroce_controller_parameter *parameter, const char *text,
		      double *value)
{
	struct quantity_range range = {QUANTITY_TIME, (uint64_t)parameter->min,
				       (uint64_t)parameter->max};
	uint64_t time;
	int error = quantity_parse(parameter->name, text, range, &time);

	if (!error)
		*value = (double)time;
	return error;
}

int controllers_set_parameter(struct controller *controller, const char *name, const char *text)
{
	const struct mroce_controller *code = controller->code;
	const struct mroce_controller_parameter *parameter = find_parameter(code, name);

	if (parameter)
		return (parameter->kind == MROCE_PARAMETER_TIME ? parse_time : parse_number)(
			parameter, text, &controller->parameters[parameter - code->parameters]);
	error_set("the controller %s has no parameter '%s'; it has%s", code->name, name,
		  count_parameters(code) ? "" : " none");
	for (size_t i = 0; i < count_parameters(code); i++)
		error_set("%s%s %s", error_message(), i ? "," : "", code->parameters[i].name);
	return -EINVAL;
}

static json_t *describe_value(const struct mroce_controller_parameter *parameter, double value)
{
	if (parameter->kind == MROCE_PARAMETER_TIME)
		return json_string(quantity_format(QUANTITY_TIME, (uint64_t)value).text);
	return json_sprintf("%.15g", value);
}

json_t *controllers_describe_values(const struct controller *controller)
{
	const struct mroce_controller_parameter *parameters = controller->code->parameters;
	json_t *values = json_object();

	for (size_t i = 0; i < count_parameters(controller->code); i++)
		json_object_set_new(values, parameters[i].name,
				    describe_value(&parameters[i], controller->parameters[i]));
	return values;
}

static json_t *describe_parameter(const struct mroce_controller_parameter *parameter)
{
	return json_pack("{s:s, s:o?, s:o, s:o, s:o}", "name", parameter->name, "help",
			 json_string(parameter->help), "initial",
			 describe_value(parameter, parameter->initial), "min",
			 describe_value(parameter, parameter->min), "max",
			 describe_value(parameter, parameter->max));
}

static json_t *describe_object(const struct loaded_controller *object)
{
	const struct mroce_controller *code = object->code;
	json_t *parameters = json_array();
	json_t *counters = json_object();

	for (size_t i = 0; i < count_parameters(code); i++)
		json_array_append_new(parameters, describe_parameter(&code->parameters[i]));
	for (size_t i = 0; i < MROCE_CONTROLLER_COUNTERS; i++) {
		uint64_t count = __atomic_load_n(&object->counters[i], __ATOMIC_RELAXED);

		if (code->counter_names[i])
			json_object_set_new(counters, code->counter_names[i],
					    json_integer((json_int_t)count));
	}
	/* A path that is not UTF-8 becomes null. */
	return json_pack("{s:s, s:o?, s:o, s:o}", "name", code->name, "path",
			 json_string(object->path), "parameters", parameters, "counters", counters);
}

json_t *controllers_describe(const struct controllers *controllers)
{
	const struct loaded_controller *object;
	json_t *list = json_array();

	SLIST_FOREACH(object, &controllers->loaded, link)
	json_array_insert_new(list, 0, describe_object(object));
	return list;
}
