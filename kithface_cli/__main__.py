from kithface_cli.main import main

main()
