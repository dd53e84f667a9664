"""What slurmdbd knows of jobs and nodes, and what the controller knows of shares and limits."""
