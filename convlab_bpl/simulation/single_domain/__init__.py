"""The single-domain simulator, which follows the Microsoft Dialogue Challenge platform."""
