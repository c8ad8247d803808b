package refusal

import "example.com/bootsmith/internal/base/words"

// A Reason is the kind of a Refusal. Its text is the advice, in which {node} stands for the refusal's node, and
// {file} for the path of cluster.yaml.
type Reason string

const (
	NoClusterFile     Reason = "Give its path with -f, or create one with `bootsmith init`"
	NoState           Reason = "Run `bootsmith render` first"
	NoConfigs         Reason = "Run `bootsmith render` first, or give the directory of the configs with -o"
	UnknownNode       Reason = "`bootsmith nodes` lists the nodes"
	MisspeltNode      Reason = "Did you mean {node}?"
	NodeNotInOutput   Reason = "`bootsmith nodes` lists the nodes, and `bootsmith render` writes their configs"
	NeverRendered     Reason = "To add it, run `bootsmith render`"
	NeverInCluster    Reason = "`bootsmith status` lists the nodes"
	AdoptedCluster    Reason = "Use the tool that created the cluster"
	NotAPool          Reason = "`bootsmith replace {node}` gives a node a new config, and revokes its old one"
	ReplacingPool     Reason = "For a new config, run `bootsmith rotate {node}`"
	RemovingPool      Reason = "Scale it to zero, delete it from {file}, and run `bootsmith revoke {node}`"
	NothingToRevoke   Reason = "Run `bootsmith rotate {node}` first. To revoke all of the pool's configs, delete the pool from {file} and run this command again"
	OutputOutdated    Reason = "Run `bootsmith render` first"
	UnpinnedInstaller Reason = "Run `bootsmith lock --installer`, then `bootsmith render`"
	BundleIncomplete  Reason = "Run `bootsmith bundle --installer`, then `bootsmith render`"
	ImagesNotBundled  Reason = "Run `bootsmith bundle --installer --image {node}`, then `bootsmith render`. If no node needs an image any more, delete its line from cluster.lock"
	UnpinnedAssets    Reason = "Run `bootsmith lock --netboot`, then `bootsmith render`"
	LockedOut         Reason = "List your own public key in secrets.recipients, and set BOOTSMITH_IDENTITY to the path of your private key"

	APIUnreachable           Reason = "Fix the API server first. If it is up but unreachable from here, give --server"
	APIUnreachableForReplace Reason = "If the API server is up but unreachable from here, give --server. To skip all cluster checks, add --offline. If the cluster was never bootstrapped, use `bootsmith refound` instead"
	OtherKeys                Reason = "The API server has other keys than the state. Pull the newest state and cluster.lock. " +
		"If the control planes were rebuilt from old configs, run `bootsmith restore` on a backup"
	OtherEtcdKeys      Reason = "Pull the newest state and cluster.lock. If the members were rebuilt from old configs, run `bootsmith restore` on a backup"
	SplitEtcd          Reason = "Power off the other members, and run `bootsmith replace` for each of them"
	RestoreUnfinished  Reason = "Finish the restore and run `bootsmith wait`. To undo the restore, copy the .before-restore file in the state directory over the state file, and run `bootsmith render`"
	NodeAlive          Reason = "Check the node's name. If it is the right node, power its machine off first"
	LastControlPlane   Reason = "Add or fix another control plane first"
	OtherAPIServerDown Reason = "Fix the other control planes first; `bootsmith status` shows them"
	SoleEtcdMember     Reason = "If it is still running, add two etcd members first. If it is dead, run `bootsmith restore` on a backup, or start an empty cluster with `bootsmith refound --force`"
	QuorumUnknown      Reason = "Check `bootsmith status`. Run this command from a machine that can reach etcd on TCP 2379, or give --server"
	QuorumLost         Reason = "Fix, disarm or finish replacing the other etcd members first; `bootsmith status` shows them"
	TooFewEtcdMembers  Reason = "With two members, etcd needs both for a quorum. Add a third member first"
	EtcdFull           Reason = "Run `bootsmith etcd defrag`"
	EtcdStillFull      Reason = "Delete objects, which a full etcd allows, and run this command again. Or raise quota-backend-bytes in etcd.extraArgs, and run `bootsmith backup` and `bootsmith restore --force`"
	DrainIncomplete    Reason = "Make room for those pods on other nodes, and run this command again. To keep the node, run `kubectl uncordon {node}`"
	Unfinished         Reason = "Run this command again to finish"

	ClusterAnswers       Reason = "For a dead node, use `bootsmith replace`. Restore only to roll back the cluster's data, or to upgrade a single-member etcd"
	MemberAnswers        Reason = "First restart the etcd members that still have their disks, or save a surviving member's data with `bootsmith backup --force`"
	ExpiredMemberAnswers Reason = "If a colleague has restored the cluster, pull the newest state. Otherwise, to keep the newest data, " +
		"power off every etcd member, and give this command a copy of one member's /var/lib/etcd"
	Declined               Reason = "Check the cluster with `bootsmith status`, from a machine that can reach it"
	NoSnapshotURL          Reason = "Give --url, with the URL of a web server that only your machines can read, or set backup.to in {file}"
	ClusterRecordedRunning Reason = "Do this only if the cluster and all its data are permanently lost"
	StateOlderThanBackup   Reason = "Pull the newest state and cluster.lock, or use an earlier backup"
	RestoreAbandoned       Reason = "Run `bootsmith restore` again instead"

	AwaitingProvisioning  Reason = "Provision {node} from its new config, if you have not yet, and run `bootsmith wait`"
	AwaitingReady         Reason = "It needs no reinstall. Wait until `bootsmith status` shows it as Ready. If it belongs to a pool, you can instead delete the machine and its Node"
	AddonsBehind          Reason = "They are upgraded within an hour once every control plane runs the new version. Check `bootsmith status` for a control plane that {file} does not list"
	SoleEtcdMemberUpgrade Reason = "Run `bootsmith backup`, then `bootsmith restore FILE --force --url URL`, and then go on"

	NodesNotReady Reason = "Nodes keep trying: fix the cause, and run `bootsmith wait` again"
	NoClusterSeen Reason = "Nodes keep trying: fix the cause, and run `bootsmith wait` again.\n  If the cluster was never bootstrapped, and an etcd member will never boot or the founding window has expired,\n" +
		"  correct {file}, run `bootsmith refound`, render, and reprovision the etcd members"
	RestoredClusterNotSeen Reason = "Nodes keep trying: fix the cause, and run `bootsmith wait` again.\n  If the deadline for the restore has passed, run `bootsmith restore` again"

	NotConfirmed        Reason = "Nothing was changed. To go on without the question, add --yes"
	RolloutLocked       Reason = "Wait until it has finished. The lock lapses ten seconds after that command ends"
	LeaseLost           Reason = "Pull what the other operator has changed, and run this command again"
	RolledBack          Reason = "No later node was changed. Correct {file}, and run `bootsmith apply` again. `bootsmith logs {node}` shows more"
	RolloutStopped      Reason = "No later node was changed. Fix the cause, and run the command again: it goes on from where the cluster is"
	NewMachineBroken    Reason = "No later node was changed. If {file} is the cause, correct it. If `bootsmith apply {node}` then cannot mend the machine, run `bootsmith replace {node}`"
	BootServerBehind    Reason = "No later node was changed. Give the boot server the new config of {node}, and run this command again"
	ComponentRolledBack Reason = "Nothing after it in the plan was changed. Correct {file}, and run `bootsmith apply` again"
	WouldFail           Reason = "Nothing was changed. Correct {file}, and run `bootsmith apply` again"
	HoldsData           Reason = "Put it back in {file}. To keep an object without that, annotate it with bootsmith/keep=true; for a release, apply installOnly first"
	AppliedElsewhere    Reason = "Pull {file} and cluster.lock, which that operator must have pushed"
	KubeletUnverified   Reason = "Run `bootsmith apply` again, now that its kubelet has had a new serving certificate"
	NodeUnreachable     Reason = "This needs the node's kubelet. Check `bootsmith status`, and read the machine's console"
	HostOnlyRunsEtcd    Reason = "Use the machine's console or its BMC"
	PoolMachineOutdated Reason = "Put the new config in the instance template of {node}, then drain and delete its machines"

	NoRotation                Reason = "There is nothing to abandon"
	RotationUnderWay          Reason = "Run `bootsmith certs rotate` to finish it"
	ChangesPending            Reason = "Run `bootsmith apply` first, and then this command again"
	NodeMissesRotation        Reason = "Wait until {node} is back, or run `bootsmith replace {node}` and provision it, or run `bootsmith remove {node}` and delete it from {file}. Then run this command again"
	PoolMachineMissesRotation Reason = "Wait until {node} is back, or delete the machine and run `kubectl delete node {node}`. Then run this command again"

	NoMAC              Reason = "In {file}, give the node a mac and, on any platform but metal, a disk. Then run `bootsmith render`"
	CannotArmForever   Reason = "Leave out --forever"
	NothingToReinstall Reason = "Leave out --reinstall, or give a fcos or flatcar node a disk"

	NoBMC            Reason = "Give the node a bmc in {file}, or leave out --boot and start the machine yourself"
	NothingToBoot    Reason = "Leave out --boot, and boot the machine's image yourself"
	AlreadyBooted    Reason = "`bootsmith wait` shows its progress. To install it again from the network, add --reinstall"
	BMCUnreachable   Reason = "Check bmc.url of {node} in {file}, and that this computer can reach the BMC"
	BMCUnknown       Reason = "If the BMC's own console shows that fingerprint, set it as bmc.fingerprint of {node} in {file}"
	BMCLogin         Reason = "Check bmc.username and bmc.password of {node} in {file}. The user must be allowed to control the power"
	BMCSystem        Reason = "Set bmc.system of {node} in {file} to the ID of its machine"
	BMCOtherMachine  Reason = "Check the bmc and the mac of {node} in {file}. If the BMC does not list the card that boots, set bmc.checkMAC to false"
	BMCCannot        Reason = "Check the BMC's licence and firmware, or leave out --boot and start the machine yourself"
	BMCFailed        Reason = "Check the BMC's own log, and run this command again"
	BMCCannotMount   Reason = "The BMC must be able to connect to this computer. To choose the address and port, or plain http, give --images-url"
	BMCStillInserted Reason = "Eject it on the BMC's own console. Its URL no longer works"
	InstallerMissing Reason = "Run `bootsmith export installer {node} --to DIR`, with the directory of --images"
	BootedOldDisk    Reason = "Check on its console that it can boot from the virtual drive. Then run `bootsmith replace {node} --force`, export its installer, and run this command again"
	InstallerFailed  Reason = "Read the machine's console, and run this command again"

	BarePods             Reason = "Move or delete those pods"
	PoolShort            Reason = "Check that the pool's instance template has the new config, and wait until its new machine has joined. Go on only if you have scaled the pool down"
	NotApplied           Reason = "`bootsmith apply --provision COMMAND` provisions machines; see docs/apply.md. Or run `bootsmith replace NODE --force`, and provision each yourself"
	KeysRotatedElsewhere Reason = "Pull the newest state and cluster.lock. If this copy is from after that rotation began, `bootsmith certs rotate` catches it up"
	ReplacedElsewhere    Reason = "Pull the newest state and cluster.lock. If that state is lost, `bootsmith wait --catch-up` records the revocations in this one"
	OtherCluster         Reason = "Run `bootsmith restore` on a backup. To keep the empty cluster instead, run `bootsmith refound --force` and `bootsmith wait`"
	Unlisted             Reason = "If a colleague has added it, pull their files. Otherwise put {node} back in {file}, or run `bootsmith remove {node}`"
	RemovalUnfinished    Reason = "Run `bootsmith remove {node}` again"
	FormerMember         Reason = "Run `bootsmith replace {node} --force` again, which takes it out of etcd"
	EtcdMoved            Reason = "Put the etcd members' addresses back in {file}. To move etcd, add the new members first, and then remove the old ones. If etcd is only out of reach from here, give --server"
	StillListed          Reason = "Delete it from {file}. To give a new machine its name, run `bootsmith render`"
	MachineInUse         Reason = "If its machine is dead or may be wiped, run `bootsmith replace {node}`, and then this command again"
	NodeMissing          Reason = "If its machine runs, restart it, so that its kubelet registers again. " + MachineInUse
	OnlyKnownMember      Reason = "Run `bootsmith apply {node}` first, with the other etcd members in {file}"
	EtcdInRAM            Reason = "Add two etcd members first, or run `bootsmith backup` and plan a restore"
	SilenceIsNoProof     Reason = "Make sure that the cluster is dead, and not just unreachable from here. Then add --offline"
)

// OtherEtcdCA refuses an etcd whose members do not have the state's CA.
func OtherEtcdCA(members []string) Refusals {
	return OtherEtcdKeys.For("", "etcd has another CA than the state's on %s", words.Some(members))
}
