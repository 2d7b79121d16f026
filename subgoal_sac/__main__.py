from subgoal_sac.cli.main import main

main()
