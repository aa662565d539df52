from fairpsl_cli.cli.main import main

main()
