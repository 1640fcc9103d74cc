from dqgate.cli import main

main()
