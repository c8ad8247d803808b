greeting: hello
replicas: 1
password: none
volume: false
database: false
tag: 1
lifetime: 9999
