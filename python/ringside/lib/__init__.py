"""The extension module, and the plug-ins that it loads."""
