"""The shipped entries of the leaderboard, in a folder for each track."""
