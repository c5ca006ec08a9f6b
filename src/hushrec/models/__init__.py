"""The mathematics: learners, similarities and predictors. No cryptography."""
