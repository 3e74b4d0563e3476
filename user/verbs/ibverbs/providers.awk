# Reads the symbols of the system's libibverbs, as nm prints them. With output=versions it prints
# the version script for the private ones. With output=aliases it prints a linker script that
# defines, by refused.c, those that only vendors' code and the system's librdmacm use.

{
	name = version = $3
	sub(/@.*/, "", name)
	sub(/.*@/, "", version)
	is_private = version ~ /PRIVATE/ && $2 != "A"
}

is_private {
	private_version = version
	private_names = private_names "\t\t" name ";\n"
}

output == "aliases" && name != "ibv_query_gid_type" &&
	(is_private || name ~ /^ibv_(copy_|do(nt)?fork_range|register_driver)/) {
	if ($2 != "T")
		target = "provider_switch"
	else if (name ~ /alloc_context|open_device/)
		target = "provider_returns_null"
	else if (name ~ /register_driver|fork_range/)
		target = "provider_succeeds"
	else
		target = "provider_refuses"
	print name " = " target ";"
}

END {
	if (!private_version) {
		print "the system's libibverbs is missing; install libibverbs-dev" > "/dev/stderr"
		exit 1
	}
	if (output == "versions")
		printf "%s {\n\tglobal:\n%s};\n", private_version, private_names
}
