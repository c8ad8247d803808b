# Google Compute Engine. A metadata value is text, so it cannot be gzipped.
userDataLimit: 262144
textOnly: true
