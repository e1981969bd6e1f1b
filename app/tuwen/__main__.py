from tuwen.cli import main

main()
