"""An emulated aarch64 machine, made from Debian's packages."""
