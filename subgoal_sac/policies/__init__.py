"""Any policy that predicts chunks of actions: its conventions, its rollouts and its server."""
