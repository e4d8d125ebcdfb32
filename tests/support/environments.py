"""Virtual environments that contain a build of Kithface and use this one's dependencies."""

import subprocess
import sys
import sysconfig
import venv


def run_uv(*arguments, **options):
    command = [sys.executable, "-m", "uv", "--quiet", *map(str, arguments)]
    return subprocess.run(command, **{"check": True, **options})


def build_wheel(source_directory, output_directory):
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run([*command, "--outdir", output_directory, source_directory], check=True)
    [wheel] = output_directory.glob("*.whl")
    return wheel


def create_environment(directory, *requirements):
    """Installs `requirements` without their dependencies. Returns the `bin` directory."""
    venv.create(directory, clear=True, symlinks=True)
    run_uv(
        "pip", "install", "--python", directory, "--compile-bytecode", "--no-deps", *requirements
    )
    [site_packages] = directory.glob("lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return directory / "bin"
