from corevault.cli.main import run

run()
