package importer_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
)

func TestBMCColumnsBecomeABMCWithoutItsPassword(t *testing.T) {
	for _, titles := range []string{"bmc_ip,bmc_username,bmc_password", "iDRAC,iDRAC User,iDRAC Pass", "IPMI Address,ipmi-login,IPMI pwd"} {
		sheet := "host,role," + titles + "\nm,cp,192.0.2.1,root,hunter2\nw-1,worker,192.0.2.2,root/hunter2,hunter2\nv,worker,TBD,,\n"
		result, err := importText(sheet)
		require.NoError(t, err)
		c, notes := mustImport(t, sheet)
		assert.NotContains(t, fmt.Sprint(result), "hunter2")
		assert.Contains(t, notes, "reads from the environment variable BMC_PASSWORD")
		assert.Equal(t, &cluster.BMC{
			URL: "https://192.0.2.2", Username: "root", Password: &cluster.Secret{Env: "BMC_PASSWORD"}, CheckMAC: new(true),
		}, c.Nodes[1].BMC)
		assert.Nil(t, c.Nodes[2].BMC)

		c, _ = mustImport(t, sheet+"x,worker,192.0.2.3,root,another\n")
		assert.Equal(t, "BMC_PASSWORD_W_1", c.Nodes[1].BMC.Password.Env)
	}
}

func TestBMCMayBeWrittenInAnyUsualForm(t *testing.T) {
	for cell, want := range map[string]string{
		"192.0.2.9/24": "192.0.2.9", "2001:db8::9": "[2001:db8::9]", "M-BMC": "m-bmc", "m.example.com:8443": "m.example.com:8443",
		"https://root:hunter2@192.0.2.9/login.html": "192.0.2.9", "http://192.0.2.9:80": "192.0.2.9", "ipmi://192.0.2.9:623": "192.0.2.9",
		"redfish-virtualmedia://192.0.2.9/redfish/v1/Systems/1": "192.0.2.9",
	} {
		c, notes := mustImport(t, "host,role,bmc\nm,cp,"+cell)
		assert.Equal(t, "https://"+want, c.Nodes[0].BMC.URL, cell)
		assert.Contains(t, notes, "guessed: this BMC's user is admin")
	}
}

func TestBMCThatIsWrongIsLeftBehind(t *testing.T) {
	for cell, want := range map[string]string{
		"yes": "a BMC that is not given as", "192.0.2.1": "this BMC is already used", "192.0.2.2 (hunter2)": "is not a usable URL",
	} {
		c, notes := mustImport(t, "host,role,bmc\nm,cp,192.0.2.1\nw,worker,"+cell)
		assert.Nil(t, c.Nodes[1].BMC, cell)
		assert.Regexp(t, ":3:10: .*left behind: .*"+want, notes)
		assert.NotContains(t, notes, "hunter2")
	}
}
