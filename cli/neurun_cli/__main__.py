from neurun_cli.main import main

main(prog_name="neurun")
